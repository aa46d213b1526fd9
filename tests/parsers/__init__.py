"""Any input gives a result or an `EvalledgerError`. Any other exception fails the test."""
