from faceparts.cli import main

main()
