from telefill.cli import main

raise SystemExit(main())
