from tensormill.launcher.command import main

main()
