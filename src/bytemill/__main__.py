from bytemill.cli import main

main()
