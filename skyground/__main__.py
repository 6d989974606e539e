from skyground.cli import main

main()
