/* RNNFAST_API marks what the shared library exports. */
#pragma once

#if defined(RNNFAST_BUILDING_SHARED) && defined(_WIN32)
#define RNNFAST_API __declspec(dllexport)
#elif defined(RNNFAST_BUILDING_SHARED)
#define RNNFAST_API __attribute__((visibility("default")))
#else
#define RNNFAST_API
#endif
