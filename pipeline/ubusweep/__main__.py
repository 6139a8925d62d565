from ubusweep.cli import main

main()
