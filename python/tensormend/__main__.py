from tensormend.programs import main

main()
