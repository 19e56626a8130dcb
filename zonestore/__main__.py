from zonestore.cli import main

raise SystemExit(main())
