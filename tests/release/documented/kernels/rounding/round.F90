subroutine round_all(y, total, x, n) bind(c)
    use iso_c_binding
    integer(c_int64_t), value :: n
    real(c_float) :: y(n), total(n), x(n)
    y = anint(x)
    total = total + x
end subroutine
