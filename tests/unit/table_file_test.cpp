// Table files as people save and publish them.
#include <clocale>
#include <filesystem>
#include <fstream>

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace table_file_test {

using of::Interpolation;

of::Table<double, 2> parse(std::string_view text, const of::Columns& columns = {}) {
  return of::detail::parse_table<double, 2>("rates.csv", text, Interpolation::linear, columns);
}

std::string utf16(std::string_view text, bool big_endian, bool marked) {
  std::string wide = !marked ? "" : big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : text) wide += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return wide;
}

TEST(TableFile, EveryWayOfSavingGivesTheSameRows) {
  const std::string clean = "x,a,b\n0.5,-1.25,0.001\n1,2,3\n";
  const std::vector<std::string> files = {
      clean,
      "0.5,-1.25,0.001\n1,2,3",
      "x;a;b\r\n0.5;-1.25;1e-3\r\n1;2;3\r\n",
      "0,5;-1,25;0,001\r1;2;3\r",
      "x\ta b\tc\n0,5\t-1,25\t1,0E-3\n1\t2\t3\n",
      "  0,5   -1,25 0,001\n\n  1 2   3  \n",
      " 5.0D-01 -1.25d0\t1.0-003\n +1. 2 3\n",
      "\"x\",\"a, in m\",\"b\"\n\"0,5\",\"-1,25\",\"0,001\"\n\"1\",\"2\",\"3\"\n",
      "Rates of 2024, run 7\n\n# comment\n% another\n! and one\n// more\nx, a, b\ns, m, kg\n.5, -1.25, 1e-3 "
      "# first\n,,\n1, 2, 3,\n\x1a",
      "\xef\xbb\xbf"
      "0.5,\xe2\x88\x92"
      "1.25,\xc2\xa0"
      "0.001\n1,2,3\n",
      "sep=;\n;temp \xb0;a;b\n;1;2;3\n;0.5;-1.25;0.001\n",
      "2024 results\n| 0.5 | -1.25 | 0.001 |\n| 1 | 2 | 3 |\n",
      "2024 rate table\n0.5 -1.25 0.001\n1 2 3\n",
      "x,a,b\n0.5,\xe2\x80\x93"
      "1.25,0.001\n1,2,3\n",
      "x,a,b\n0.5,\x96"
      "1.25,0.001\n1,2,3\n",
      utf16("0.5,", false, true) + "\x12\x22" + utf16("1.25,0.001\n1,2,3", false, false),
      "# rates\n2\nx a b\n0.5 -1.25 0.001\n1 2 3\n# end\n",
      "2 3\n0.5 -1.25 0.001\n1 2 3\n",
      "0.5,-1.25,0.001\n0.5,-1.25,0.001\n1,2,3\n1,2,3\n",
      "x a b\n(1) (2) (3)\n0.5 -1.25 0.001\n1 2 3\n",
      utf16(clean, false, true),
      utf16(clean, true, true),
      utf16(clean, false, false),
  };
  for (const std::string& file : files) {
    SCOPED_TRACE(file);
    const auto table = parse(file);
    EXPECT_EQ(table.view(of::Cpu{})(0.5), (of::Vec{-1.25, 0.001}));
    EXPECT_EQ(table.view(of::Cpu{})(0.75)[0], 0.375);
  }
}

TEST(TableFile, FaultsNameTheFileTheLineAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"x,a,b\n0,1,2\n1,2\n2,3,4\n",
       "rates.csv, line 3: expected 3 numbers (the abscissa and 2 more), and found 2"},
      {"0,1\n1,2,3\n2,3,4\n", "line 1: expected 3 numbers"},
      {"0,1,2,3\n1,2,3,4\n", "line 1: expected 3 numbers (the abscissa and 2 more), and found 4"},
      {"0,1,2\r\n\r\n1,nan,3\r\n", "line 3: column 2 is nan; entries must be finite"},
      {"0,1,2\n1,1e999,3\n", "line 2: column 2 is 1e999"},
      {"0,1,2\n1,,3\n", "line 2: column 2 is \"\", which is not a number"},
      {"0,1,2\n#N/A,2,3\n2,3,4\n", "line 2: column 1 is \"#N/A\""},
      {"0,1,2\n1,2,5%\n", "line 2: column 3 is \"5%\""},
      {"x,a,b\nO.5,1,2\n1,2,3\n2,3,4\n", "line 2: column 1 is \"O.5\""},
      {"0;1;2\n1,2,3\n2,3,4\n", "line "},
      {"0,1,2\n1,2,3\n1,2,4\n", "line 3: the abscissa 1 is repeated"},
      {"0,1,2\n2,2,3\n1,2,4\n", "line 3: the abscissa 1 follows 2"},
      {"0;1,234;2\n1;2,500;3\n", "line 1: the comma in 1,234 is ambiguous"},
      {"0;1,5;2\n1;2.5;3\n", "line "},
      {"0,1,2\n1,2,3\nTotal,3,5\n", "line 3: column 1 is \"Total\""},
      {"t,a,b\n0,NA,NA\n1,20,3\n2,30,4\n", "line 2: column 2 is \"NA\""},
      {"t a b\n0 - -\n1 20 3\n2 30 4\n", "line 2: column 2 is \"-\""},
      {"t,a,b\n0*,1*,2*\n1,20,3\n2,30,4\n", "line 2: column 1 is \"0*\""},
      {",t,a,b\n0,0.5,1,2\n1,1.5,2,3\n",
       "line 2: expected 3 numbers (the abscissa and 2 more), and found 4 fields; choose among them with "
       "odefuse::Columns"},
      {"3\n0 1 2\n1 2 3\n", "line 1: it counts 3 rows, and 2 follow"},
      {"0,1,2\n1,2,3\n1,2,3\n2,2,3\n", "line 3: the abscissa 1 is repeated"},
      {"t,a,b\n2,,\n1,20,3\n0,30,4\n", "line 2: expected 3 numbers"},
      {"t,a,b\n0,NA\n1,20,3\n2,30,4\n", "line 2: expected 3 numbers"},
      {"", "rates.csv: no line has 3 numbers"},
      {"0,1,2\n", "rates.csv: a table with this interpolation needs at least 2 rows, and has 1"},
  };
  for (const auto& fault : cases)
    EXPECT_TRUE(mentions(refusal([&] { return parse(fault.first); }), fault.second));
}

TEST(TableFile, NumbersAreDecimalAndFillTheirField) {
  for (const char* text : {"", "0x10", "0x1p3", " 1", "1 ", "1,5", "+-1", "++1", "1e", "nan(1)", "infinite"})
    EXPECT_FALSE(of::detail::parse_number(text, '.')) << text;
  EXPECT_EQ(of::detail::parse_number("4.9406564584124654e-324", '.'), 0x1p-1074);
  EXPECT_EQ(of::detail::parse_number("1e-999", '.'), 0);
  EXPECT_EQ(of::detail::parse_number("-1D999", '.'), -INFINITY);
  EXPECT_EQ(of::detail::parse_number("-Infinity", '.'), -INFINITY);
}

TEST(TableFile, TableThatWasMovedFromSaysSo) {
  auto table = parse("0,1,2\n1,2,3\n");
  const auto kept = std::move(table);
  EXPECT_EQ(kept.view(of::Cpu{})(1)[0], 2);
  // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
  EXPECT_TRUE(mentions(refusal([&] { return table.view(of::Cpu{}); }), "moved from"));
}

TEST(TableFile, IsReadFromAPathInAnyLocale) {
  const std::filesystem::path path = testing::TempDir() + "odefuse_table_" + std::to_string(getpid());
  std::ofstream(path) << "0.5 1.5\n1.5 2.5\n";
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new Comma));
  std::setlocale(LC_ALL, "de_DE.UTF-8");  // has no effect where that locale is not installed
  EXPECT_FALSE(of::detail::parse_number("1,5", '.'));
  EXPECT_EQ(of::detail::parse_number("1,5", ','), 1.5);
  EXPECT_EQ((of::read_table<double, 1>(path, Interpolation::linear).view(of::Cpu{})(1)[0]), 2);
  std::locale::global(before);
  std::setlocale(LC_ALL, "C");

  std::filesystem::resize_file(path, of::detail::max_table_file_bytes + 1);
  EXPECT_TRUE(mentions(refusal([&] { return of::read_table<double, 1>(path, Interpolation::linear); }),
                       "over the limit"));
  std::filesystem::remove(path);
  EXPECT_TRUE(mentions(refusal([&] { return of::read_table<double, 1>(path, Interpolation::linear); }),
                       "cannot open " + path.string()));
  EXPECT_TRUE(mentions(refusal([] { return of::read_table<double, 1>(".", Interpolation::linear); }),
                       "Is a directory"));
}

TEST(TableFile, ColumnsAreChosenByNameOrNumber) {
  const of::Columns names{"z", "H", "x_e"};
  const std::pair<std::string, of::Columns> files[] = {
      {"x_e,site,z,note,H\n0.001,\"Oslo, N\",0.5,,-1.25\n3,New York,1,run#2,2\n", names},
      {",z,H,x_e\n0,0.5,-1.25,0.001\n1,1,2,3\n", names},
      {"# z, H and x_e by CLASS\n#  1:z   2:conf. time [Mpc]   3:H [1/Mpc]   4:x_e\n1 9 2 3\n0.5 7 -1.25 "
       "0.001\n",
       names},
      {"# 1:z 2:H [1/s] 3:H [1/Mpc] 4:x_e\n1 9 2 3\n0.5 7 -1.25 0.001\n", {"z", "H [1/Mpc]", "x_e"}},
      {"#    k/h    z    H    x_e\n  .1E-03 0.5 -1.25 0.001\n  .2E-03 1 2 3\n", names},
      {"# z  proper time  H (1/Mpc)  x_e\n0.5 7 -1.25 0.001\n1 9 2 3\n", names},
      {"z,H,x_e\n# x_e H z\n0.5,-1.25,0.001\n1,2,3\n", names},
      {"\xc5\xa0ibenik 0.5 -1.25 0.001\n\xc5\xa0ibenik 1 2 3\n", {1, 2, 3}},
      {"# z H x_e\n0.5,-1.25,0.001\n1,2,3\n", names},
      {"Run 7\nz;name;H;x_e\n-;-;1/s;-\n0,5;a, b;-1,25;0,001\n1;c;2;3\n", names},
      {"z\tgap\tH\tx_e\n0.5\t\t-1.25\t0.001\n1\t\t2\t3\n", names},
      {"| z | H | x_e |\n|---|---|---|\n| 0.5 | -1.25 | 0.001 |\n| 1 | 2 | 3 |\n", names},
      {utf16("x_e,z,H\r\n0.001,0.5,-1.25\r\n3,1,2\r\n", false, true), names},
      {"0,1,2\n0.5,-1.25,0.001\n1,2,3\n", {"0", "1", "2"}},
      {"He 0.001 0.5 -1.25 first try\nLi 3 1 2\n", {2, 3, 1}},
      {"t,10,20\n0.5,-1.25,0.001\n1,2,3\n", of::Columns{}.skip_lines(1)},
      {"0.5\t\t-1.25\t7\t0.001\t8\n1\t\t2\t7\t3\t8\n", of::Columns{0, 2, 4}.delimiter('\t')},
  };
  for (const auto& [file, columns] : files) {
    SCOPED_TRACE(file);
    const auto table = parse(file, columns);
    EXPECT_EQ(table.view(of::Cpu{})(0), (of::Vec{-1.25, 0.001}));
    EXPECT_NEAR(table.view(of::Cpu{})(0.75)[0], 0.375, 1e-15);
  }
}

TEST(TableFile, ChosenColumnsAreNeverMisread) {
  const of::Columns names{"z", "H", "x_e"};
  const std::tuple<const char*, of::Columns, const char*> cases[] = {
      {"z,H,xe\n0,1,2\n1,2,3\n", names, "no header above has a column \"x_e\"; it has \"z\", \"H\", \"xe\""},
      {"0,1,2\n1,2,3\n", names, "line 1: no header above has a column \"z\""},
      {"SITE,NOTE,Z,HUBBLE,X\nOslo,a,0,1,2\nRome,b,1,2,3\n", names,
       "no header has a column \"z\"; it has \"SITE\""},
      {"site,z,H,x_e\nOslo,1,1,2\nRome,2,2,3\nTotal,3,3,5\n", names, "line 4: its label \"Total\""},
      {"site,z,H,x_e\nOslo,1,1,2\n\"Ro\nme\",2,2,3\n", names, "a quote is still open"},
      {"# z H x_e\n# x_e H z\n0 1 2\n1 2 3\n", names, "lines 1 and 2 could both be the header"},
      {"site,z,H,x_e\nOslo,NA,NA,NA\nRome,1,2,3\nBonn,2,2,3\n", names, "line 2: column \"z\" is \"NA\""},
      {"0\t5\t1\t\n1\t5\t\t500\n", {0, 1, 2}, "Columns{...}.delimiter"},
      {"z,H,H,x_e\n0,1,2,3\n1,2,3,4\n", names, "two columns \"H\""},
      {"z H x_e\n1 0 1 2\n2 1 2 3\n", names, "line 2: it has 4 fields, and the header has 3 names"},
      {"site,z,H,x_e\nOslo,0,NA,NA\nRome,1,2,3\nBonn,2,2,3\n", names, "line 2: column \"H\" is \"NA\""},
      {"0 1 2 3\n1 3 4\n", {0, 1, 2}, "line 2: it has 3 fields, and the first row has 4"},
      {"0,1,2\n1,1,234,3\n", {0, 1, 2}, "line 2: it has 4 fields, and the first row has 3"},
      {"0,1,2\n1,2,3\n", {0, 1, 3}, "line 1: it has 3 fields, and so no column 3 (from 0)"},
      {"0\t\t1\t7\t2\t8\n1\t\t2\t7\t3\t8\n", {0, 2, 4}, "Columns{...}.delimiter"},
      {"0,1,2\n1,2,3\n", {0, 1}, "Columns lists 2, and the table needs 3"},
  };
  for (const auto& fault : cases)
    EXPECT_TRUE(
        mentions(refusal([&] { return parse(std::get<0>(fault), std::get<1>(fault)); }), std::get<2>(fault)));
  EXPECT_TRUE(mentions(refusal([] { return of::Columns{0, -1}; }), "must not be negative"));
  EXPECT_TRUE(
      mentions(refusal([] { return parse("0,1,2\n" + std::string(9, '\0') + "5,2,3\n"); }), "zero bytes"));
}

TEST(TableFile, ColumnsSettleWhatIsAmbiguous) {
  const auto value = [](const char* text, double x, const of::Columns& columns = {}) {
    return of::detail::parse_table<double, 1>("f", text, Interpolation::linear, columns)
        .view(of::Cpu{})(x)[0];
  };
  const char* shaped = "3 2\n10 1\n11 4\n12 9\n";
  EXPECT_TRUE(mentions(refusal([&] { return value(shaped, 0); }), "line 1: it could be a row, or the size"));
  EXPECT_EQ(value(shaped, 0, of::Columns{}.skip_lines(1)), 1);
  EXPECT_EQ(value(shaped, 0, of::Columns{}.skip_lines(0)), 2);
  EXPECT_EQ(value("4 2\n10 1\n11 4\n12 9\n", 0), 2);
  const char* commas = "0;1,250\n1;2,500\n";
  EXPECT_TRUE(mentions(refusal([&] { return value(commas, 0); }), "Columns{...}.decimal_mark"));
  EXPECT_EQ(value(commas, 0, of::Columns{}.decimal_mark(',')), 1.25);
  EXPECT_EQ(value(commas, 0, of::Columns{}.decimal_mark('.')), 1250);
}

/// At 0, 1 and 2.
of::Vec<double, 3> first_values(std::string_view text, const of::Columns& columns = {}) {
  const auto table = of::detail::parse_table<double, 1>("f", text, Interpolation::linear, columns);
  const auto view = table.view(of::Cpu{});
  return {view(0)[0], view(1)[0], view(2)[0]};
}

TEST(TableFile, CommentsAndTitlesLeaveTheRows) {
  for (const char* first_row :
       {"0 10 % start", "0 10 %start here", "0 10// start", "0 10! start", "0 10#INF", "0 10.#Run"})
    EXPECT_EQ(first_values(first_row + std::string("\n1 20 % a peak\n2 30\n")), (of::Vec{10.0, 20.0, 30.0}))
        << first_row;
  EXPECT_EQ(first_values("0;10,0 % start\n####;;\n1;20// peak\n2;30\n"), (of::Vec{10.0, 20.0, 30.0}));
  EXPECT_EQ(first_values("#data!,1\n0,10\n#Outlier!,7\n1,20\n2,30\n"), (of::Vec{10.0, 20.0, 30.0}));
  for (const char* title : {"2024 01 results of the run", "0 2 range of x", "-1 2 lowest and count",
                            "-1 2 sample A\nx y", "10 % salt solution", "-1.5 GeV", "-1 - The first run",
                            "*** 2024 ***", "***1.5*** and so on", "-0.5-1.5 GeV", "05.01.2024", "2024-01-05",
                            "########", "#### 25", "####\t2024 results", "##\t-1\t5", "#-1,5", "#NOTE! 25"}) {
    EXPECT_EQ(first_values(title + std::string("\n0 10\n########\n1 20\n2 30\n")),
              (of::Vec{10.0, 20.0, 30.0}))
        << title;
  }
}

TEST(TableFile, TitlesThatStartWithNumbersAreStillSkipped) {
  EXPECT_EQ(first_values("3 2 rows and columns\n2 30\n1 20\n0 10\n"), (of::Vec{10.0, 20.0, 30.0}));
  const auto table =
      of::detail::parse_table<double, 2>("f", "*** 2024 ***\n0 1 2\n1 3 4\n", Interpolation::linear, {});
  EXPECT_EQ(table.view(of::Cpu{})(0)[1], 2);
}

TEST(TableFile, DamagedRowIsNoTitleCountOrComment) {
  const char* title_or_row = "line 1: it could be a title, or a row";
  const std::pair<const char*, const char*> cases[] = {
      {" 0.000E+00-1.000E+01\n 1.000E+00-2.000E+01\n 2.000E+00 3.000E+01\n 3.000E+00 4.000E+01\n",
       title_or_row},
      {"   0.0001000.000\n   1.000 900.000\n   2.000 800.000\n", title_or_row},
      {" 0.0******\n 1.0  20.0\n 2.0  30.0\n", title_or_row},
      {"****-10.0\n 1.0  20.0\n 2.0  30.0\n", title_or_row},
      {"0.0 ******\n1 20\n2 30\n", "line 1: column 2 is \"******\""},
      {"0.5;NA\n1;20\n2;30\n", "line 1: column 2 is \"NA\""},
      {"0;10 %\n1;20 %\n", "line 1: column 2 is \"10 %\""},
      {"2,\n3,20\n4,30\n", "line 1: expected 2 numbers"},
      {"2\t\n3\t20\n4\t30\n", "line 1: expected 2 numbers"},
      {"0 10\n1 -1.#IND00\n2 30\n", "line 2: column 2 is \"-1.#IND00\""},
      {"0.5 1.#INF\n1 20\n2 30\n", "line 1: column 2 is \"1.#INF\""},
      {"0;10\n1;1,#QNAN0e+000\n2;30\n", "line 2: column 2 is \"1,#QNAN0e+000\""},
      {"0,10\n1,1.#J\n2,30\n", "line 2: column 2 is \"1.#J\""},
      {"0,10\n##,25\n2,30\n", "line 2: column 1 is \"##\""},
      {"0,10\n####,25\n2,30\n", "line 2: column 1 is \"####\""},
      {"####\t2.5\n1\t20\n2\t30\n", "line 1: column 1 is \"####\""},
      {"0;10\n#WERT!;25\n2;30\n", "line 2: column 1 is \"#WERT!\""},
  };
  for (const auto& fault : cases)
    EXPECT_TRUE(mentions(refusal([&] { return first_values(fault.first); }), fault.second)) << fault.first;
  EXPECT_EQ(first_values("0 10 initial value of y\n1 20\n2 30\n", of::Columns{0, 1})[0], 10);
  EXPECT_EQ(first_values("-1.0-5.0\n0 10\n1 20\n2 30\n", of::Columns{}.skip_lines(1))[0], 10);
}

TEST(TableFile, NamesStayWithTheirColumns) {
  const of::Columns names{"t", "y"};
  for (const char* file :
       {"day,t,y\n########,0,10\nMay 1,1,20\n########,2,30\n", "t,y\n0,10,\n1,20,\n2,30,\n",
        "t,y,\n0,10,\n1,20,a note\n2,30,\n", "t [Fe/H] y log g\n0 7 10 4\n1 8 20 5\n2 9 30 6\n",
        "# t [Gyr] log L y [K]\n0 7 10\n1 8 20\n2 9 30\n"})
    EXPECT_EQ(first_values(file, names), (of::Vec{10.0, 20.0, 30.0})) << file;
  const std::pair<const char*, const char*> cases[] = {
      {"t,y,err\n1,0,10,\n2,1,20,0.1\n3,2,30,0.1\n", "line 3: it has 4 fields, and the header has 3 names"},
      {"t\ty\tnote\n1\t0\t10\t\n2\t1\t20\ta\n", "line 3: it has 4 fields, and the header has 3 names"},
      {"\"t\",\"y\",\"err\"\n\"1\",0,10,\n\"2\",1,20,\n",
       "line 2: it has 4 fields, and the header has 3 names"},
      {"t [M/H] y surface gravity\n0 7 10 4\n1 8 20 5\n",
       "line 2: it has 4 fields, and the header has 5 names"},
  };
  for (const auto& fault : cases)
    EXPECT_TRUE(mentions(refusal([&] { return first_values(fault.first, names); }), fault.second))
        << fault.first;
}

TEST(TableFile, EntryThatFloatWouldLoseIsRefused) {
  EXPECT_TRUE(mentions(refusal([] {
                         return of::detail::parse_table<float, 1>("f", "1 1e-47\n2 1e-12\n",
                                                                  Interpolation::linear);
                       }),
                       "line 1: column 2 is 1e-47, which is 0 in float"));
}

TEST(TableFile, FilesThatTheFirstReleaseReadStillOpen) {
  const auto tail =
      of::detail::parse_table<float, 1>("f", "0 0.4\n1 1e-20\n2 1e-46\n3 1e-60\n", Interpolation::linear);
  EXPECT_EQ(tail.view(of::Cpu{})(0.F)[0], 0.4F);
  EXPECT_EQ(tail.view(of::Cpu{})(2.F)[0], 0);
  EXPECT_EQ(first_values("##\t2024\n0\t10\n1\t20\n2\t30\n"), (of::Vec{10.0, 20.0, 30.0}));
  const auto two_columns = [](const std::string& first) {
    return of::detail::parse_table<double, 2>("f", first + "\n1,10,20\n2,30,40\n", Interpolation::linear);
  };
  EXPECT_EQ(two_columns("2024,temperature,pressure").view(of::Cpu{})(1.5)[1], 30);
  for (const char* damaged : {"0,failed,failed", "0,5 K,7 bar", "0,low,NA", "0,(5),(7)", "0,Err:502,Err:503"})
    EXPECT_TRUE(mentions(refusal([&] { return two_columns(damaged); }), "line 1")) << damaged;
}

}  // namespace table_file_test
