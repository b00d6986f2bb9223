"""Binary logistic regression, trained by full-batch gradient descent on the device."""

from course.data.supervised import NotFittedError
from course.logreg.model import LogisticRegression

__all__ = ["LogisticRegression", "NotFittedError"]
