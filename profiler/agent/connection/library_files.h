#pragma once

// Hands the files of libraries to the collector as they are loaded. A program may delete such a file, or
// close its memfd, the moment that dlopen returns, and from then on only root could open it.
namespace gyre::agent {

// For the libraries that the program began with. Those that it loads later are offered as they are
// initialised.
void offer_first_libraries();

}  // namespace gyre::agent
