from worldloom.report.page import Figure, Part, Table, write_page

HOSTILE = '"><script>alert(1)</script>{{ 7 * 7 }}'


def test_users_text_stays_text(tmp_path):
    part = Part(HOSTILE, [HOSTILE], [Table([HOSTILE], [[HOSTILE]])], [Figure("data:,", HOSTILE)])
    write_page(tmp_path / "page.html", HOSTILE, HOSTILE, [part])
    page = (tmp_path / "page.html").read_text()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}") == 9
