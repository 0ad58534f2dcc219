from tfload.cli import main

main()
