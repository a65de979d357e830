"""Times rnnfast beside other implementations, for `rnnfast bench` and the scripts in bench/."""
