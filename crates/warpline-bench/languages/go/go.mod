module bench

go 1.24

require warpline v0.0.0

replace warpline => ../../../../go
