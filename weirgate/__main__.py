from weirgate.cli.main import main

main()
