package check

// NoResolverFile is the alias of the finding with which no pod can start at all.
const NoResolverFile = "no resolver file"
