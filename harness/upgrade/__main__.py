from harness.upgrade.command import main

main(prog_name="scripts/check-upgrade")
