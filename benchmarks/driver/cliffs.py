"""Lists the kernels of some workloads that lose the most time against their floors."""

from dataclasses import dataclass, field

from driver import operations, workloads
from driver.report import figure, ratio, table
from driver.survey import Survey, kernel_us
from driver.workloads import Case


@dataclass(frozen=True)
class FileCase(Case):
    path: str = ""
    dims: dict[str, int] = field(default_factory=dict)


def cases_for(survey: Survey) -> list[Case]:
    options = survey.options
    if options.cliffs:
        dims = {name: int(size) for name, size in (text.split("=") for text in options.dim)}
        return [FileCase(file.name, (), path=str(file), dims=dims) for file in options.cliffs]
    usual = workloads.all_cases(options.device, ["base"], options.model_dtype)
    kinds: dict[str, list[Case]] = {
        "kernels": [case for case in usual if not case.is_model],
        "operations": [c.plain() for c in operations.all_cases(options.device) if c.is_large()],
        "models": [case for case in usual if case.is_model],
    }
    return [case for kind, cases in kinds.items() if options.only in (None, kind) for case in cases]


def run(survey: Survey) -> list[str]:
    cases = survey.chosen(cases_for(survey))
    floors = {dtype: survey.floors(dtype) for dtype in {case.dtype for case in cases}}
    losses = []
    with survey.start(0.1, 1, profiles=True) as processes:
        processes.fill_cache([case for case in cases if not case.is_model])
        for case in cases:
            kernels = survey.add(case, processes.ask({"sinter": case})).kernel_times
            print(f"{case.label()}: {figure(kernel_us(kernels))} µs in kernels", flush=True)
            for kernel in kernels:
                floor = floors[case.dtype].us(kernel["bytes"], kernel["operations"])
                kernel["floor_us"] = floor
                lost = (kernel["us"] - floor) * kernel["launches"]
                line = [case.label(), f"{kernel['scope']} {kernel['name']}".strip()]
                line += [kernel["schedule"], f"{kernel['launches']:g}", figure(kernel["us"])]
                line += [figure(floor), ratio(kernel["us"] / floor), figure(lost)]
                losses.append((lost, [*line, f"{lost / kernel_us(kernels):.0%}"]))
    titles = ["Workload", "Kernel", "Schedule", "Launches", "µs each", "Floor", "÷ floor"]
    worst = [line for _, line in sorted(losses, reverse=True)[: survey.options.rows]]
    return [
        *(each.describe() for each in floors.values()),
        table([*titles, "µs lost a call", "Of the call"], worst, text_columns=3),
    ]
