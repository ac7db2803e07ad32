from rainahead.cli import main

main()
