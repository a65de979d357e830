"""What every other package builds on: argument checks, modules, threads, extras and precision."""
