module warpline

go 1.24
