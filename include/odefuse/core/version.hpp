/// @file
/// The library's version, for `#if`. Version 0.1.0 defines none of these.
#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): the preprocessor reads them.
#define ODEFUSE_VERSION_MAJOR 0  ///< the first number of major.minor.patch
#define ODEFUSE_VERSION_MINOR 2  ///< the second
#define ODEFUSE_VERSION_PATCH 0  ///< the third
// NOLINTEND(modernize-macro-to-enum)

/// One number that grows with every version: 200 for 0.2.0.
#define ODEFUSE_VERSION (10000 * ODEFUSE_VERSION_MAJOR + 100 * ODEFUSE_VERSION_MINOR + ODEFUSE_VERSION_PATCH)
