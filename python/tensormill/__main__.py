from tensormill.commands.main import main

raise SystemExit(main())
