package check

const DefaultServiceCIDR = "10.96.0.0/12"
