# Writes the licences of all that is linked into the command to OUTPUT. The linker has listed its inputs in the
# file LINKED, and HEADERS has a header of each other library. Debian's packages supply the texts.
cmake_minimum_required(VERSION 3.22)

file(READ ${LINKED} inputs)
string(REGEX MATCHALL " /[^ \n:]+\\.a" archives "${inputs}")
list(TRANSFORM archives STRIP)
list(REMOVE_DUPLICATES archives)
set(files ${HEADERS})
foreach(archive IN LISTS archives)
  file(REAL_PATH ${archive} archive)
  list(APPEND files ${archive})
endforeach()
list(FILTER files EXCLUDE REGEX "/libgyre_[a-z_]+\\.a$")

set(text "bin/gyre contains the libraries below, unchanged. Their licences follow the list.

Some are under the GNU Lesser General Public License, which entitles you to use gyre with your own versions of
them: build gyre from its source against those, or with -DGYRE_SYSTEM_LIBRARIES=ON. The source of each library is in
Debian's archive, under the name and version in brackets.

")

set(licences "")
function(append_licence title file)
  file(READ ${file} licence)
  set(licences "${licences}\n\n======== ${title} ========\n\n${licence}" PARENT_SCOPE)
endfunction()

# Describes the packages that have the files, in the system at `root`. For this machine that is empty.
function(append_packages root)
  set(query dpkg-query --admindir=${root}/var/lib/dpkg)
  execute_process(COMMAND ${query} --search ${ARGN} OUTPUT_VARIABLE owners ERROR_QUIET)
  set(packages "")
  foreach(file IN LISTS ARGN)
    string(REPLACE "+" "\\+" pattern ${file})
    if(owners MATCHES "([a-z0-9.+-]+)(:[a-z0-9]+)?: ${pattern}\n")
      list(APPEND packages ${CMAKE_MATCH_1})
    else()
      string(APPEND text "NO LICENCE WAS FOUND for ${file}\n")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES packages)
  list(SORT packages)

  if(packages)
    execute_process(COMMAND ${query} --show "--showformat=\${Package} (\${source:Package} \${source:Version})\n"
                            ${packages} OUTPUT_VARIABLE versions)
    string(APPEND text "${versions}")
  endif()
  foreach(package IN LISTS packages)
    if(EXISTS ${root}/usr/share/doc/${package}/copyright)
      append_licence(${package} ${root}/usr/share/doc/${package}/copyright)
    else()
      string(APPEND text "NO LICENCE WAS FOUND for ${package}\n")
    endif()
  endforeach()
  set(text "${text}" PARENT_SCOPE)
  set(licences "${licences}" PARENT_SCOPE)
endfunction()

# A cross-compiler brings libc and libstdc++ itself, and takes the rest from its sysroot.
if(SYSROOT)
  file(REAL_PATH ${SYSROOT} SYSROOT)
  set(foreign ${files})
  list(FILTER foreign INCLUDE REGEX "^${SYSROOT}/")
  list(REMOVE_ITEM files ${foreign})
  list(TRANSFORM foreign REPLACE "^${SYSROOT}(/.*)" "\\1")
  append_packages(${SYSROOT} ${foreign})
endif()
append_packages("" ${files})

# Debian's files refer to the longer licences by path.
string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" common "${licences}")
list(REMOVE_DUPLICATES common)
foreach(file IN LISTS common)
  if(EXISTS ${file})
    append_licence(${file} ${file})
  endif()
endforeach()
file(WRITE ${OUTPUT} "${text}${licences}")
