"""An A/B/C test on heavy-tailed revenue, read every day, in which users come back.

All the arms go through one regression, so they share one clip level. Separate means would each be
clipped at a level of their own, and the gap between those would leak into the lift.

Clipping guards the estimate against a few wild rows. It does not buy the power that winsorising
buys: capping the top 1% narrows the interval only by asking about capped revenue, whose lift is
another number. The last line shows that. Power for the same question comes from covariates.
"""

import numpy as np
import pandas as pd

from clipcore import ClippedLinearRegression

USERS, DAYS = 60_000, 14
TRUE_LIFT = 0.5  # of arm B, a visit. Arm C has the same on mobile, and none on desktop.
rng = np.random.default_rng(1)

users = pd.DataFrame(
    {
        "user": np.arange(USERS),
        "arm": rng.choice(["A", "B", "C"], USERS),
        "device": rng.choice(["desktop", "mobile"], USERS),
        "past_spending": rng.lognormal(1.5, 1.2, USERS),
        "loyalty": rng.gamma(2, 0.5, USERS),  # unseen, so a user's visits are alike
    }
)


def one_day(size=20_000):
    """Simulate one day's visits."""
    visits = users.sample(size, replace=True, random_state=rng)
    is_lifted = (visits.arm == "B") | (visits.arm == "C") & (visits.device == "mobile")
    luck = 2 * rng.pareto(3, size) * visits.loyalty  # skewed, with a mean of 1
    revenue = 0.8 * visits.past_spending + (2 + TRUE_LIFT * is_lifted) * luck
    return visits.assign(revenue=revenue, pages=1 + rng.poisson(3, size))


def show(question, found):
    print(
        f"{question:<36}{found.estimate:7.3f}  {found.low:.3f} to {found.high:.3f}"
        f"  p = {found.p_value:.2g}"
    )


adjusted, unadjusted, per_page = (ClippedLinearRegression() for _ in range(3))
by_device = ClippedLinearRegression(interactions=[("arm", "device")])
log = []

print(f"The true lift of B is {TRUE_LIFT} a visit. Sequential intervals may be read every day:")
for day in range(1, DAYS + 1):
    visits = one_day()
    log.append(visits)
    revenue, user, features = visits.revenue, visits.user, visits[["arm", "past_spending"]]
    adjusted.partial_fit(features, revenue, cluster=user)
    unadjusted.partial_fit(visits[["arm"]], revenue, cluster=user)
    by_device.partial_fit(visits[["arm", "device", "past_spending"]], revenue, cluster=user)
    # A ratio of totals is the mean of each row's ratio, weighted by its denominator.
    per_page.partial_fit(features, revenue / visits.pages, visits.pages, cluster=user)
    show(f"Day {day}", adjusted.contrast({"arm[B]": 1}, sequential=True))

print(f"\n{adjusted.summary(sequential=True)}")
print("\nFixed intervals are for one look, at a time that was set in advance:")
show("B - A", adjusted.contrast({"arm[B]": 1}))
show("B - A, without the covariate", unadjusted.contrast({"arm[B]": 1}))
show("B - C", adjusted.contrast({"arm[B]": 1, "arm[C]": -1}))
show("C - A on desktop", by_device.contrast({"arm[C]": 1}))
show("C - A on mobile", by_device.contrast({"arm[C]": 1, "arm[C]:device[mobile]": 1}))
show("B - A, in revenue a page", per_page.contrast({"arm[B]": 1}))

visits = pd.concat(log)
extra = visits.revenue - 0.8 * visits.past_spending
capped = extra.clip(upper=extra.quantile(0.99))
winsorised = ClippedLinearRegression().fit(visits[["arm"]], capped, cluster=visits.user)
show("B - A, with the top 1% capped", winsorised.contrast({"arm[B]": 1}))
