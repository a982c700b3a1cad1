"""Tables as people bring them: ordinary ones, and ones that invite a wrong reading."""

import io
import itertools
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pandas as pd

import nextarm


class Case(NamedTuple):
    """`roles` has the field that is right for each column which may be asked about."""

    table: pd.DataFrame
    fields: dict
    roles: Mapping = MappingProxyType({})

    def call(self, table=None, **fields):
        table, fields = self.table if table is None else table, fields or self.fields
        analyse = nextarm.compare if "arm" in fields else nextarm.estimate
        return analyse(table.to_csv(index=False), **fields)

    def stated(self):
        """The answer with every role stated."""
        fields = dict(self.fields)
        for column, role in self.roles.items():
            state(fields, column, role)
        return self.call(**fields)

    def answered(self, table, fields, headings):
        """The answer, after replying to each question; and how many rounds of them there were."""
        fields, roles = dict(fields), {headings[c]: role for c, role in self.roles.items()}
        for rounds in range(3):
            try:
                return self.call(table, **fields), rounds
            except nextarm.UnclearRoles as unclear:
                for question in unclear.questions:
                    if question.roles == ["cumulative"]:
                        fields["cumulative"] = "cumulative" in roles.values()
                        continue
                    assert roles.get(question.column, "ignore") in question.roles, unclear
                    state(fields, question.column, roles.get(question.column, "ignore"))
        raise AssertionError("the questions never end")

    def scrambled(self, seed):
        """The table and the fields under nonsense headings, with rows and columns shuffled."""
        random = np.random.default_rng(seed)
        headings = {name: "".join(random.choice(list("qxzjkv"), 7)) for name in self.table}
        table = self.table.sample(frac=1, random_state=seed)[random.permutation(self.table.columns)]
        fields = {
            name: headings[value] if name in ("arm", "response", "block") else value
            for name, value in self.fields.items()
        }
        if "model" in fields:
            fields["model"] = " ".join(headings.get(word, word) for word in fields["model"].split())
        return table.rename(columns=headings), fields, headings


def state(fields, column, role):
    if role in ("ignore", "numbers", "categories", "covariates"):
        fields[role] = [*fields.get(role, ()), column]
    else:
        fields[role] = True if role == "cumulative" else column


def gist(answer, headings=None):
    """What someone would act on, under the original headings."""
    names = {new: old for old, new in (headings or {}).items()}
    if isinstance(answer, nextarm.Comparison):
        parts = (answer.responses or {"": answer}).values()
        return {
            (at, each.control, each.winner, arm.arm): arm.difference.upper or 0
            for at, each in enumerate(parts)
            for arm in each.arms[1:]
        }
    return {
        frozenset(names.get(part, part) for part in term.term.removesuffix("^2").split(":"))
        | {term.term.endswith("^2")}: term.p_value
        for term in answer.terms
    }


def typed(text):
    return pd.read_csv(io.StringIO(text.replace(" / ", "\n")), dtype=str)


def grid(repeats=1, **levels):
    return pd.DataFrame(list(itertools.product(*levels.values())) * repeats, columns=list(levels))


def with_results(table, random, name="y", noise=1.0, **effects):
    """Numbers have slopes of so many units for their range, and categories steps."""
    total = random.normal(50, noise, len(table))
    for column, size in effects.items():
        values = table[column]
        values = values if pd.api.types.is_numeric_dtype(values) else values.factorize()[0]
        total = total + size * (values - values.min()) / (values.max() - values.min())
    return table.assign(**{name: np.round(total, 2)})


def visitors(random, count=4000, lift=0.04):
    arms = random.choice(["control", "test"], count)
    bought = random.random(count) < 0.1 + lift * (arms == "test")
    return pd.DataFrame({"arm": arms, "bought": bought.astype(int)})


def clustered(random, units=100, rows=8, lift=0.0):
    arms = np.repeat(np.arange(units) % 2, rows)
    levels = np.repeat(random.normal(0, 1, units), rows)
    return pd.DataFrame(
        {
            "store_id": np.repeat(random.permutation(9000)[:units] + 1000, rows),
            "arm": np.array(["a", "b"])[arms],
            "reward": np.round(10 + levels + lift * arms + random.normal(0, 1, len(arms)), 3),
        }
    )


def ramped(random, count=6000, lift=0.0):
    """The test's share rises from 10% to 50% while the rate falls."""
    day = random.integers(0, 4, count)
    chance = np.array([0.1, 0.1, 0.3, 0.5])[day]
    is_test = random.random(count) < chance
    bought = random.random(count) < np.array([0.4, 0.3, 0.15, 0.1])[day] + lift * is_test
    arms = np.where(is_test, "test", "control")
    return pd.DataFrame({"day": day + 1, "arm": arms, "chance": chance, "bought": bought * 1})


def daily(random, days=14, shares=(0.5, 0.5), size=2000):
    table = grid(day=range(1, days + 1), arm=["control", "test"])
    traffic = np.repeat(size * random.uniform(0.7, 1.3, days), 2) * np.tile(shares, days)
    table["visitors"] = random.poisson(traffic)
    table["signups"] = random.binomial(table.visitors, np.tile([0.05, 0.06], days))
    return table


def plots(random, heading="lot"):
    table = grid(**{heading: range(1, 9)}, speed=[10, 20], feed=[1.5, 3.0])
    table.insert(1, "oven", random.permutation([150, 200] * 4)[table[heading] - 1])
    table = with_results(table, random, speed=3)
    return table.assign(y=table.y + np.round(random.normal(0, 3, 8), 1)[table[heading] - 1])


def traps(seed=0):
    random, cases = np.random.default_rng(seed), {}
    for heading in ("recipients", "total", "sample_size", "delivered", "Number of visitors"):
        cases[f"totals under {heading}"] = Case(
            typed(
                f"day,arm,{heading},clicks / 1,old,9000,450 / 1,new,1000,100 / 2,old,9100,460 / "
                "2,new,1010,104 / 3,old,8900,441 / 3,new,990,97"
            ),
            {"arm": "arm", "response": "clicks", "peeked": False},
            {heading: "count"},
        )
    cases["rates"] = Case(
        typed("arm,visitors,conversion_rate / old,10000,0.10 / new,10000,0.12"),
        {"arm": "arm", "response": "conversion_rate"},
        {"visitors": "count"},
    )
    for heading in ("store_id", "user_id", "email"):
        table = clustered(random).rename(columns={"store_id": heading})
        if heading == "email":
            table["email"] = [f"u{number}@example.com" for number in table.email]
        fields = {"arm": "arm", "response": "reward", "peeked": False}
        cases[f"units under {heading}"] = Case(table, fields, {heading: "unit"})
    cases["a ramp"] = Case(
        typed(
            "day,arm,visitors,conversions / fri,control,990000,20000 / fri,new,10000,230 / "
            "sat,control,500000,5000 / sat,new,500000,6000"
        ),
        {"arm": "arm", "response": "conversions"},
        {"visitors": "count", "day": "period"},
    )
    fields, ramp = {"arm": "arm", "response": "bought", "peeked": False}, ramped(random)
    cases["a ramp by unit"] = Case(ramp.drop(columns="chance"), fields, {"day": "period"})
    cases["propensities"] = Case(ramp.drop(columns="day"), fields, {"chance": "probability"})
    cases["a long table"] = Case(
        typed(
            "arm,metric,users,reward / a,signup,5000,500 / b,signup,5000,800 / "
            "a,purchase,5000,200 / b,purchase,5000,100"
        ),
        {"arm": "arm", "response": "reward"},
        {"users": "count", "metric": "metric"},
    )
    table = daily(random)
    table[["visitors", "signups"]] = table.groupby("arm")[["visitors", "signups"]].cumsum()
    cases["totals so far"] = Case(
        table, {"arm": "arm", "response": "signups"}, {"visitors": "count", "signups": "cumulative"}
    )

    table = with_results(
        grid(2, Temperature=[150, 175, 200], Pressure=[1.5, 3.0]), random, Pressure=9
    )
    mass = table.assign(**{"Mass out (g)": np.round(table.y / 4 + random.normal(0, 0.01, 12), 3)})
    cases["a second measurement"] = Case(mass, {"response": "y"}, {"Mass out (g)": "ignore"})
    repeats = table.assign(
        **{f"Rep {n}": np.round(table.y + random.normal(0, 0.3, 12), 2) for n in (2, 3)}
    )
    cases["repeats side by side"] = Case(
        repeats, {"response": "y"}, {"Rep 2": "ignore", "Rep 3": "ignore"}
    )
    numbered = table.assign(StandardOrder=range(1, 13), entry=random.permutation(12))
    cases["row numbers"] = Case(
        numbered, {"response": "y"}, {"StandardOrder": "ignore", "entry": "ignore"}
    )
    restarting = table.assign(
        block=[1] * 6 + [2] * 6, run=[*random.permutation(6) + 1, *random.permutation(6) + 1]
    )
    restarting["block"] = restarting.block.map({1: "I", 2: "II"})
    cases["a run that restarts"] = Case(
        restarting, {"response": "y", "block": "block"}, {"run": "ignore"}
    )
    for heading in ("lot", "batch_id", "week", "Run Date"):
        table = plots(random, heading)
        if heading == "Run Date":
            table[heading] = [f"2024-03-{day:02}" for day in table[heading]]
        cases[f"plots under {heading}"] = Case(table, {"response": "y"}, {heading: "block"})
    cases["a constant block"] = Case(
        typed(
            "Blocks,WP,oven,x,y / 1,1,-1,-1,10.0 / 1,1,-1,1,11.1 / 1,2,1,-1,22.1 / 1,2,1,1,23.0 / "
            "1,3,-1,-1,14.1 / 1,3,-1,1,15.0 / 1,4,1,-1,17.0 / 1,4,1,1,18.1"
        ),
        {"response": "y", "model": "y ~ oven + x"},
        {"WP": "block"},
    )
    table = grid(machine=list("abcd"), operator=[1, 2, 3, 4])
    table["recipe"] = [list("wxyz")[(at // 4 + at) % 4] for at in range(16)]
    table = with_results(table, random, recipe=3)
    table["y"] += np.array([3, -3, -3, 3])[table.operator - 1]
    cases["a Latin square"] = Case(table, {"response": "y"}, {"operator": "categories"})
    return cases


def ordinary(seed=0):
    """Tables that have one sensible reading. `roles` has the right reply to any question."""
    random, cases = np.random.default_rng(seed), {}

    def runs(name, table, roles=None, noise=1.0, **effects):
        cases[name] = Case(
            with_results(table, random, "y", noise, **effects), {"response": "y"}, roles or {}
        )

    def test(name, table, response, roles=None):
        cases[name] = Case(table, {"arm": "arm", "response": response}, roles or {})

    two = [-1, 1]
    runs("a 2³", grid(a=two, b=two, c=two), a=5)
    runs("a 2⁴ twice", grid(2, a=two, b=two, c=two, d=two), a=5, d=-3)
    runs("a 3 × 3", grid(temp=[150, 175, 200], minutes=[10, 20, 30]), temp=5)
    axial = [(1.414, 0), (-1.414, 0), (0, 1.414), (0, -1.414), *[(0, 0)] * 5]
    runs(
        "a composite", pd.concat([grid(u=two, v=two), pd.DataFrame(axial, columns=["u", "v"])]), u=4
    )
    edges = [row for row in itertools.product([-1, 0, 1], repeat=3) if row.count(0) == 1]
    runs("a Box-Behnken", pd.DataFrame(edges + [(0, 0, 0)] * 3, columns=list("pqr")), p=4)
    runs("doses", grid(3, dose=[0, 1, 3, 10, 30, 100]), dose=9)
    runs("doses 1 to 5", grid(4, dose=[1, 2, 3, 4, 5], sex=["f", "m"]), dose=9)
    runs(
        "a dilution series",
        pd.DataFrame({"conc": 0.1 * 2.0 ** np.arange(10), "buffer": ["pbs", "tris"] * 5}),
        conc=5,
    )
    runs("one category", grid(5, fertiliser=["none", "urea", "manure", "npk"]), fertiliser=5)
    runs("varieties in blocks", grid(block=["I", "II", "III"], variety=list("ABCDE")), variety=4)
    runs("replicates", grid(rep=[1, 2, 3], catalyst=["Pd", "Ni"], temp=[60, 80, 100]), temp=4)
    blends = [b for b in itertools.product([0, 0.25, 0.5, 0.75, 1], repeat=3) if sum(b) == 1]
    runs("a mixture", pd.DataFrame(blends, columns=["oil", "wax", "resin"]), oil=6)
    runs("a hypercube", pd.DataFrame(random.random((30, 3)).round(3), columns=list("fgh")), f=6)
    table = grid(2, temp=[150, 200], flour=["rye", "wheat"], hours=[1, 2, 4])
    runs("remarks", table.assign(Notes=["burnt", *[""] * 23], Nr=range(1, 25)), temp=4)
    table = pd.concat([grid(A=two, B=two, C=two), pd.DataFrame([[0] * 3] * 3, columns=list("ABC"))])
    order = {"StdOrder": range(1, 12), "RunOrder": random.permutation(11) + 1}
    runs("from Minitab", table.assign(**order, CenterPt=[1] * 8 + [0] * 3, Blocks=1), A=5)
    table = grid(2, speed=[100, 200], load=[5, 9])
    runs("labelled treatments", table.assign(treatment=["T1", "T2", "T3", "T4"] * 2), load=5)
    cases["units"] = Case(
        with_results(
            grid(2, wait=["10 min", "20 min"], salt=["1.5%", "2%", "2.5%"]), random, wait=4
        ),
        {"response": "y"},
    )
    plan = {
        "factors": {n: {"low": 0, "high": 10} for n in "stu"},
        "model": "quadratic",
        "budget": 14,
    }
    runs(
        "a design of ours",
        nextarm.design(**plan, criterion="I").to_pandas().drop(columns="reward"),
        s=5,
    )

    table, count = visitors(random), 4000
    test("visitors", table, "bought")
    test("with ids", table.assign(user_id=random.permutation(10**6)[:count]), "bought")
    spent = table.assign(spent=(table.bought * random.lognormal(3, 1, count)).round(2))
    test("with another result", spent, "spent")
    about = {
        "country": random.choice(["us", "de", "fr", "jp"], count),
        "device": random.choice(["phone", "desktop"], count),
        "age": random.integers(18, 80, count),
        "signed_up": [f"2024-05-{day:02} 10:{day:02}:00" for day in random.integers(1, 29, count)],
        "score": random.beta(2, 5, count).round(3),
    }
    test("with attributes", spent.assign(**about), "bought")
    pages = random.poisson(4 + (table.arm == "test")) + 1
    test(
        "counts by visitor",
        table.assign(**about, pages=pages, clicks=random.binomial(pages, 0.3)),
        "clicks",
    )
    test(
        "ratings",
        table[:200].assign(age=about["age"][:200], rating=random.integers(1, 6, 200)),
        "rating",
    )
    test(
        "load times",
        table.assign(
            ms=random.normal(400, 30, count).round(), kb=random.integers(900, 1200, count)
        ),
        "ms",
    )
    test(
        "a small trial",
        pd.DataFrame(
            {
                "arm": ["drug", "placebo"] * 12,
                "patient": range(101, 125),
                "weight": random.normal(70, 9, 24).round(1),
            }
        ),
        "weight",
    )
    test("events by user", clustered(random).rename(columns={"store_id": "user_id"}), "reward")
    test("two totals", typed("arm,visitors,conversions / A,9000,270 / B,9100,371"), "conversions")
    test("daily totals", daily(random), "signups")
    table = daily(random, shares=(0.9, 0.1))
    table["day"] = [f"2024-05-{day:02}" for day in table.day]
    test(
        "daily sums",
        table.assign(revenue=(table.signups * random.normal(40, 2, 28)).round(2)),
        "revenue",
    )
    test("means", typed("arm,n,mean,sd / A,400,31.2,8.1 / B,410,33.0,8.4"), "mean")
    test("percentages", typed("arm,users,retained / A,5000,41.2% / B,5100,44.0%"), "retained")
    return cases
