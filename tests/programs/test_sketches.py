from worldloom.extensions.reasoner.parser import filled, pattern_of, sketches_of


def test_mentions_leave_the_words_however_they_are_written():
    pattern, mentions = pattern_of(
        "Without the GREY metal Cube, do  spheres hit the object's twin?"
    )
    assert " ".join(pattern) == "without the <object> do <objects> hit the <object> s twin"
    assert mentions == [("gray", "metal", "cube"), ("sphere",), ()]


def exits_after_entry(counted, named):
    entry = f"events objects {named} unique filter_in unique"
    return f"events {entry} filter_after objects {counted} filter_out count"


def test_other_questions_settle_which_of_two_like_mentions_is_meant():
    cube, red = "cube filter_shape", "red filter_color"
    examples = [
        ("How many cubes exit after the cube enters?", exits_after_entry(cube, cube)),
        ("How many red objects exit after the cube enters?", exits_after_entry(red, cube)),
    ]
    (sketch,) = sketches_of(examples).values()
    assert sketch == exits_after_entry("#0", "#1")
    _, mentions = pattern_of("How many objects exit after the red cube enters?")
    assert filled(sketch, mentions) == exits_after_entry("", f"{red} {cube}").split()


def test_a_bare_noun_takes_filters_and_an_unspoken_one_does_not():
    sketches = sketches_of(
        [
            ("How many objects enter?", "events objects filter_in count"),
            ("How many collisions happen?", "events objects filter_collision count"),
            ("Is anything shiny?", "objects metal filter_material exist"),
        ]
    )
    assert list(sketches.values()) == [
        "events objects #0 filter_in count",
        "events objects filter_collision count",
        "objects metal filter_material exist",
    ]
