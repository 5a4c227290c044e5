#pragma once

/// Marks a name as part of the library's supported interface. Everything else is hidden.
#define SINTER_API __attribute__((visibility("default")))
