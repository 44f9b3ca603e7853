from intentd_cli.main import main

main()
