from reconciler.cli.main import main

main(prog_name="reconciler")
