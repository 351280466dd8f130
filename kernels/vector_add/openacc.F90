subroutine add(c, a, b, n) bind(c)
    use iso_c_binding, only: c_float, c_int64_t
    implicit none
    integer(c_int64_t), value :: n
    real(c_float), intent(out) :: c(n)
    real(c_float), intent(in) :: a(n), b(n)
    integer(c_int64_t) :: i

    !$acc parallel loop gang vector vector_length(LENGTH) copyin(a, b) copyout(c)
    do i = 1, n
        c(i) = a(i) + b(i)
    end do
end subroutine add
