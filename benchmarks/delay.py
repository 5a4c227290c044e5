"""delay.py PORT TO_PORT MILLISECONDS: relays loopback connections, late by that much each way."""

import asyncio
import contextlib
import sys
import time


async def relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while True:
            due, data = await on_the_way.get()
            await asyncio.sleep(due - time.monotonic())
            if not data:
                return sink.close()
            sink.write(data)

    delivery = asyncio.create_task(deliver())
    with contextlib.suppress(ConnectionError):
        while data := await source.read(1 << 20):
            on_the_way.put_nowait((time.monotonic() + delay, data))
    on_the_way.put_nowait((0, b""))
    await delivery


async def main(port: int, to_port: int, milliseconds: int) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", to_port)
        delay = milliseconds / 1000
        await asyncio.gather(relay(reader, far_writer, delay), relay(far_reader, writer, delay))

    await (await asyncio.start_server(serve, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
