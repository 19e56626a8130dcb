"""The timeline's server. `serve` starts it, `answers` says what it can be asked, and the page is in `render/pages/`."""
