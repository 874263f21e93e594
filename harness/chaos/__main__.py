from harness.chaos.command import main

main(prog_name="scripts/chaos")
