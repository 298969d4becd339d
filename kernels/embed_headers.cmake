# Writes HEADERS to OUTPUT as {name, content} initialisers, each named by its path under ROOT.
file(WRITE ${OUTPUT} "")
foreach(path IN LISTS HEADERS)
  file(RELATIVE_PATH name ${ROOT} ${path})
  file(READ ${path} content)
  file(APPEND ${OUTPUT} "Header{\"${name}\", R\"cuh(${content})cuh\"},\n")
endforeach()
