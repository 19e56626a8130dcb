"""Self-contained HTML pages. Their data is computed by `analysis`; their scripts only draw it."""
