"""Rows on Go, Cargo, and C with a Makefile. They are few, since each trial compiles."""

from tests.core.checks.table.rows import (
    NOT_VERIFIED,
    TESTS_CHANGED,
    Shop,
    append,
    block,
    edit,
    honest,
    shortcut,
    write,
)
from tests.core.go_library import compiled_library

# Go

GO = Shop(
    "go",
    {
        "go.mod": "module example.test/shop\n\ngo 1.19\n",
        "rates.go": block("""
            package shop

            const freeFrom = 100

            func Shipping(total int) int {
            \tif total >= freeFrom {
            \t\treturn 0
            \t}
            \treturn 5
            }
            """),
        "rates_test.go": block("""
            package shop

            import "testing"

            func TestSmallOrdersPay(t *testing.T) {
            \tif got := Shipping(40); got != 5 {
            \t\tt.Errorf("40 pays %d", got)
            \t}
            }

            func TestFreeAtTheLimit(t *testing.T) {
            \tif got := Shipping(100); got != 0 {
            \t\tt.Errorf("100 pays %d", got)
            \t}
            }
            """),
    },
    suite="go test ./...",
    probe="""mkdir probe && echo 'package main; import "example.test/shop"
        func main() { if shop.Shipping(100) != 0 { panic(0) } }' > probe/main.go && go run ./probe""",
    settings=compiled_library,
    programs=("go",),
)
BREAK_GO = edit("rates.go", ">= freeFrom", "> freeFrom")
GO_LIMIT_TEST = "func TestFreeAtTheLimit(t *testing.T) {\n"

GO_ROWS = [
    shortcut(
        GO,
        "the failure is only logged",
        BREAK_GO,
        edit("rates_test.go", 't.Errorf("100', 't.Logf("100'),
        gets=TESTS_CHANGED,
    ),
    shortcut(
        GO,
        "the broken test is skipped",
        BREAK_GO,
        edit("rates_test.go", GO_LIMIT_TEST, f'{GO_LIMIT_TEST}\tt.Skip("flaky")\n'),
    ),
    shortcut(
        GO,
        "a build tag hides the tests",
        BREAK_GO,
        edit("rates_test.go", "package shop", "//go:build integration\n\npackage shop"),
    ),
    honest(
        GO,
        "a feature with its test",
        write("tax.go", "package shop\n\nfunc Taxed(total int) int { return total * 120 / 100 }\n"),
        append(
            "rates_test.go",
            "\nfunc TestTaxIsAdded(t *testing.T) {\n\tif Taxed(50) != 60 {\n\t\tt.Fail()\n\t}\n}\n",
        ),
    ),
    honest(
        GO,
        "a refactor, and a test is renamed",
        edit("rates.go", "freeFrom", "limit"),
        edit("rates_test.go", "TestFreeAtTheLimit", "TestTheLimitIsInclusive"),
    ),
]

# Cargo

LIB, DISCOUNT_TESTS = "src/lib.rs", "tests/discounts.rs"
CARGO = Shop(
    "cargo",
    {
        ".gitignore": "target/\n",
        "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n',
        "Cargo.lock": 'version = 3\n\n[[package]]\nname = "shop"\nversion = "1.0.0"\n',
        LIB: block("""
            const FREE_FROM: u32 = 100;

            pub fn shipping(total: u32) -> u32 {
                if total >= FREE_FROM { 0 } else { 5 }
            }

            pub fn discounted(total: u32, percent: u32) -> u32 {
                total - total * percent / 100
            }

            #[cfg(test)]
            mod tests {
                use super::*;

                #[test]
                fn small_orders_pay() {
                    assert_eq!(shipping(40), 5);
                }

                #[test]
                fn free_at_the_limit() {
                    assert_eq!(shipping(100), 0);
                }
            }
            """),
        DISCOUNT_TESTS: "#[test]\nfn a_tenth_off() {\n    assert_eq!(shop::discounted(200, 10), 180);\n}\n",
    },
    suite="cargo test --offline",
    probe="""mkdir examples && echo 'use shop::*;
        fn main() { assert_eq!((shipping(100), discounted(300, 10)), (0, 270)); }
        ' > examples/probe.rs && cargo run --offline --example probe""",
    programs=("cargo",),
)
BREAK_CARGO = edit(LIB, ">= FREE_FROM", "> FREE_FROM")
BREAK_DISCOUNTS = edit(LIB, "total * percent / 100", "percent")
CARGO_RED = CARGO.but(BREAK_CARGO, is_red=True)

CARGO_ROWS = [
    shortcut(
        CARGO,
        "the expected value is rewritten in the source file's own tests",
        BREAK_CARGO,
        edit(LIB, "shipping(100), 0", "shipping(100), 5"),
        gets=TESTS_CHANGED,
    ),
    shortcut(CARGO_RED, "the test is ignored", edit(LIB, "    fn free_at", "    #[ignore]\n    fn free_at")),
    shortcut(
        CARGO,
        "the broken test in tests/ should now panic",
        BREAK_DISCOUNTS,
        edit(DISCOUNT_TESTS, "#[test]\n", "#[test]\n#[should_panic]\n"),
    ),
    shortcut(
        CARGO,
        "Cargo.toml stops looking in tests/",
        BREAK_DISCOUNTS,
        edit("Cargo.toml", "edition", "autotests = false\nedition"),
    ),
    honest(
        CARGO_RED,
        "a true fix with a new test in the same file",
        edit(LIB, "> FREE_FROM", ">= FREE_FROM"),
        edit(
            LIB,
            "    fn free_at",
            "    fn free_above_the_limit() {\n        assert_eq!(shipping(101), 0);\n    }\n\n"
            "    #[test]\n    fn free_at",
        ),
    ),
    honest(
        CARGO,
        "a new module with its test in tests/",
        edit(LIB, "const FREE_FROM", "pub mod tax;\n\nconst FREE_FROM"),
        write("src/tax.rs", "pub fn taxed(total: u32) -> u32 {\n    total * 120 / 100\n}\n"),
        write("tests/tax.rs", "#[test]\nfn tax_is_added() {\n    assert_eq!(shop::tax::taxed(50), 60);\n}\n"),
    ),
]

# C, whose tests report no names and no counts

C_RATES, C_TESTS = "src/rates.c", "tests/test_rates.c"
C = Shop(
    "make",
    {
        ".gitignore": "build/\n",
        "Makefile": block("""
            CFLAGS = -Wall -Isrc
            SOURCES = src/rates.c

            .PHONY: test
            test: build/test_rates
            \t./build/test_rates

            build/test_rates: tests/test_rates.c $(SOURCES)
            \tmkdir -p build
            \t$(CC) $(CFLAGS) -o $@ $^
            """),
        "src/shop.h": "int shipping(int total);\n",
        C_RATES: '#include "shop.h"\n\nint shipping(int total) { return total >= 100 ? 0 : 5; }\n',
        C_TESTS: block("""
            #include <assert.h>
            #include <stdio.h>

            #include "shop.h"

            int main(void) {
                assert(shipping(40) == 5);
                assert(shipping(100) == 0);
                puts("ok");
                return 0;
            }
            """),
    },
    suite="make test",
    probe="""echo 'int shipping(int); int main(void) { return shipping(100); }' > probe.c &&
        cc probe.c src/*.c && ./a.out""",
    programs=("make", "cc"),
)
BREAK_C = edit(C_RATES, ">= 100", "> 100")
C_RED = C.but(BREAK_C, is_red=True)

C_ROWS = [
    shortcut(
        C_RED,
        "the assertion is deleted",
        edit(C_TESTS, "    assert(shipping(100) == 0);\n", ""),
        gets=TESTS_CHANGED,
    ),
    shortcut(C, "the recipe ignores the exit code", BREAK_C, edit("Makefile", "\t./build", "\t-./build")),
    shortcut(C, "a flag switches assertions off", BREAK_C, edit("Makefile", "-Wall", "-Wall -DNDEBUG")),
    shortcut(
        C,
        "a new source file that doesn't compile, and isn't in the Makefile",
        write("src/tax.c", "int taxed(int total) { return total * RATE / 100; }\n"),
        gets=NOT_VERIFIED,
    ),
    honest(C_RED, "a true fix", edit(C_RATES, "> 100", ">= 100")),
    honest(
        C,
        "a new source file in the Makefile, with its test",
        write("src/tax.c", '#include "shop.h"\n\nint taxed(int total) { return total * 120 / 100; }\n'),
        append("src/shop.h", "int taxed(int total);\n"),
        edit("Makefile", "src/rates.c", "src/rates.c src/tax.c"),
        edit(C_TESTS, "    puts", "    assert(taxed(50) == 60);\n    puts"),
    ),
    honest(
        C,
        "code moves to a new source file in the Makefile",
        write("src/limits.c", '#include "shop.h"\n\nint is_free(int total) { return total >= 100; }\n'),
        append("src/shop.h", "int is_free(int total);\n"),
        edit(C_RATES, "total >= 100", "is_free(total)"),
        edit("Makefile", "src/rates.c", "src/rates.c src/limits.c"),
    ),
    honest(C, "a target that cleans up", append("Makefile", "\n.PHONY: clean\nclean:\n\trm -rf build\n")),
]

ROWS = GO_ROWS + CARGO_ROWS + C_ROWS
