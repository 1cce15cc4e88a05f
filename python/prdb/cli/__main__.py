from prdb.cli.commands import main

main()
