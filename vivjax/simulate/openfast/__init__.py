"""Run the real OpenFAST and TurbSim on a user's deck: records, rotating/standstill pairs and linearised references."""
