from harness.benchmark.command import main

main(prog_name="scripts/benchmark")
