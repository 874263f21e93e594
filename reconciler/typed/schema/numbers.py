"""The schemas of `int` and `float`.

The server keeps every bound as a float. To judge a value that is written without a fraction, it
cuts the bound down to a 64-bit integer, even in a field of type `number`.
"""

import math
from decimal import Decimal

from msgspec import inspect as types

from reconciler.objects.values import Object
from reconciler.typed.schema.place import Place, also

INT64 = range(-(2**63), 2**63)
_OUTWARD = {"minimum": -1, "maximum": 1}
_SMALLER_BOUND = "Use a bound between -2**53 and 2**53, or none"


def integer_schema(type_: types.IntType, place: Place) -> Object:
    schema: Object = {"type": "integer"}
    # As closed bounds, because the server takes 5.0000000001 for an integer above 5.
    least = type_.ge if type_.gt is None else type_.gt + 1
    most = type_.le if type_.lt is None else type_.lt - 1
    for name, bound in (("minimum", least), ("maximum", most)):
        if bound is not None:
            schema |= _integer_bound(name, bound, place)
    if type_.multiple_of and _fits_a_float(type_.multiple_of):
        schema["multipleOf"] = type_.multiple_of
    elif type_.multiple_of:
        place.warn(f"the server cannot hold multiple_of={type_.multiple_of}", "Stay below 2**53")
    return schema


def number_schema(type_: types.FloatType, place: Place) -> Object:
    schema: Object = {"type": "number"}
    for name, closed, open_ in (("minimum", type_.ge, type_.gt), ("maximum", type_.le, type_.lt)):
        if (bound := open_ if closed is None else closed) is not None:
            schema |= _float_bound(name, float(bound), closed is None, place)
    if not (factor := type_.multiple_of):
        return schema
    place.warn(
        f"the server checks multiple_of={factor} roughly, and the class exactly",
        "Use an int that counts a smaller unit",
    )
    if factor % 1 == 0:
        return schema | {"multipleOf": factor}
    # With a fraction in the factor, the first of these would refuse whole numbers that fit.
    return also(schema, {"anyOf": [{"multipleOf": factor}, {"multipleOf": 1}]})


def may_be_refused(number: float, schema: Object) -> bool:
    """Whether the server's rounding could make it refuse a float that the class accepts."""
    if abs(number) <= 2**53:
        return False
    if "multipleOf" in schema or "allOf" in schema:
        return True
    is_on_a_bound = number in (schema.get("minimum"), schema.get("maximum"))
    return is_on_a_bound and abs(number) < 2**63 and not _keeps_its_digits(float(number))


def _integer_bound(name: str, bound: int, place: Place) -> Object:
    beyond = bound + _OUTWARD[name]
    if beyond not in INT64:
        return {}  # The server stores no integer that would break it.
    if _fits_a_float(bound):
        return _bound(name, bound, is_open=False)
    if _fits_a_float(beyond):
        return _bound(name, beyond, is_open=True)
    place.warn(f"the server can only hold a rounded form of the {name} {bound}", _SMALLER_BOUND)
    rounded = int(math.nextafter(bound, math.inf * _OUTWARD[name]))
    return _bound(name, rounded, is_open=False) if rounded in INT64 else {}


def _float_bound(name: str, bound: float, is_open: bool, place: Place) -> Object:
    outward = _OUTWARD[name]
    if not bound.is_integer():
        # Cutting off the fraction moves a bound towards zero. That does no harm to a closed bound
        # that moves inward, or to an open one that moves outward. Any other is put in that form.
        moves_inward = bound * outward > 0
        if is_open == moves_inward:
            return _bound(name, math.nextafter(bound, 0), not is_open)
        return _bound(name, bound, is_open)
    is_beyond_integers = bound * outward >= 2**63
    # An integer just inside such an open bound is rounded onto it when it is read.
    admits_too_much = is_open and 2**53 < abs(bound) <= 2**63
    if admits_too_much or not (is_beyond_integers or _keeps_its_digits(bound)):
        place.warn(f"the server rounds numbers as large as the {name} {bound}", _SMALLER_BOUND)
    if is_beyond_integers:
        rule = _bound(name, bound, is_open)
        # Every integer fits, but such a maximum overflows, and would refuse them all. A float of
        # that size never counts as a multiple of 1.
        return {"anyOf": [rule, {"multipleOf": 1}]} if name == "maximum" else rule
    return _bound(name, int(bound) if abs(bound) <= 2**53 else bound, is_open)


def _bound(name: str, value: float, is_open: bool) -> Object:
    return {name: value} | ({f"exclusive{name.title()}": True} if is_open else {})


def _keeps_its_digits(whole: float) -> bool:
    """A whole float is stored as an integer, made of its shortest digits and zeros."""
    return int(whole) in INT64 and Decimal(repr(whole)) == int(whole)


def _fits_a_float(number: int) -> bool:
    return number in INT64 and float(number) == number
