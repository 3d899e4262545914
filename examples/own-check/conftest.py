def pytest_visado_checks():
    return {"balance": "balance:BalanceCheck"}
