# Writes every .cuh under ROOT/kernels to OUTPUT as {name, content} initialisers.
file(GLOB_RECURSE names RELATIVE ${ROOT} ${ROOT}/kernels/*.cuh)
list(SORT names)
file(WRITE ${OUTPUT} "")
foreach(name IN LISTS names)
  file(READ ${ROOT}/${name} content)
  file(APPEND ${OUTPUT} "Header{\"${name}\", R\"cuh(${content})cuh\"},\n")
endforeach()
