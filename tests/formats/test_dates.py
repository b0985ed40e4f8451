import pytest

MOMENT = 1700000100  # 14 November 2023, 22:15 UTC


def table(*times):
    return "user;post;time\n" + "".join(f"bo;p;{time}\n" for time in times)


@pytest.mark.parametrize(
    "spelling",
    [
        "1700000100000",
        "1700000100000000",
        "1700000100000000000",
        "1700000100,0",
        "1,700,000,100",
        "2023-11-14T23:15:00+01:00",
        "2023-11-14 22:15:00 UTC",
        "2023-11-15 06:15:00 GMT+8",
        "2023/11/14 22:15",
        "14/11/2023 22:15:00",
        "11/14/23 10:15 PM",
        "14.11.2023 22:15:00,000",
        "14 Nov 2023 22:15",
        "November 14, 2023 at 10:15 pm",
        "Wed Nov 15 03:45:00 +0530 2023",
        "Wed, 15 Nov 2023 03:45:00 +05:30",
        "2023年11月14日 22:15",
        "20231114221500",
    ],
)
def test_ordinary_spellings(convert, spelling):
    assert [event["ts"] for event in convert(table(spelling)).events] == [MOMENT]


def test_a_date_and_a_time_in_two_columns(convert):
    assert convert("user,post,date,time\nbo,p,2023-11-14,22:15:00\n").events[0]["ts"] == MOMENT


def test_an_ambiguous_date_stops_unless_another_row_or_the_option_settles_it(convert):
    result = convert(table("01/01/2024", "01/02/2024"))
    assert result.failed and "line 3" in result.said and "ambiguous" in result.said and "--dates" in result.said
    january_2, february_1 = 1704153600, 1706745600
    assert convert(table("01/02/2024", "13/02/2024")).events[0]["ts"] == february_1
    assert convert(table("01/02/2024", "02/13/2024")).events[0]["ts"] == january_2
    assert convert(table("13/02/2024", "02/13/2024")).failed
    result = convert(table("01/02/2024", "02/13/2024", "2024/02/01"), options="--dates day-first")
    assert [event["ts"] for event in result.events] == [february_1, february_1]
    assert "line 3" in result.said


def test_spreadsheet_day_numbers_must_be_named(convert):
    assert "--dates spreadsheet" in convert(table("45244.9270833333")).said
    assert convert(table("45244.9270833333"), options="--dates spreadsheet").events[0]["ts"] == MOMENT
    assert convert(table("45244"), options="--dates epoch").events[0]["ts"] == 45244


@pytest.mark.parametrize("time", ["22:15", "Nov 2023", "14 Nov 2023 22:15 CST", "nan", "inf", "-5", "2023-02-30", ""])
def test_a_time_that_would_need_a_guess_is_refused(convert, time):
    result = convert(table(MOMENT, time))
    assert len(result.events) == 1
    assert "line 3" in result.said
