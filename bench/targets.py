"""How the benchmarks print a figure beside its target."""


def report_target(measure: str, value: float, least: float = float("-inf"), most: float = float("inf")) -> None:
    target = f"at most {most:g}" if most < float("inf") else f"at least {least:g}"
    print(f"{measure}: {value:.3f} (target: {target}, {'met' if least <= value <= most else 'MISSED'})", flush=True)
