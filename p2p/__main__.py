from p2p.cli.app import main

main()
