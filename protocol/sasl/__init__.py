"""SASL: the exchanges that prove who a client is, and the settings that hold their secrets."""
