"""The predictive means and sds of the `case_a` fixture at x = 0, 0.5 and 2."""

CASE_A_MEANS, CASE_A_SDS = [1.230769231, 1.897435897, 3.897435897], [0.5717718749, 0.5955676743, 0.8782753107]
