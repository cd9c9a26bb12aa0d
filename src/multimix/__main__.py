from multimix.cli.main import main

main()
