subroutine add(c, a, b, n, threads) bind(c)
    use iso_c_binding, only: c_float, c_int64_t
    implicit none
    integer(c_int64_t), value :: n, threads
    real(c_float), intent(out) :: c(n)
    real(c_float), intent(in) :: a(n), b(n)
    integer(c_int64_t) :: i

    !$omp parallel do simd simdlen(WIDTH) schedule(static) num_threads(threads)
    do i = 1, n
        c(i) = a(i) + b(i)
    end do
end subroutine add
