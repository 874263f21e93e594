from harness.loadtest.command import main

main(prog_name="scripts/loadtest")
